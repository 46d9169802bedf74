package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/trainyard/trainyard/internal/formula"
	"github.com/trainyard/trainyard/internal/yamltree"
)

// slot is a name that expressions can read. Its value comes from one of choices, members or compute.
type slot struct {
	// name is as users write it, such as model.tp.
	name string
	pos  yamltree.Pos
	// choices holds the one value, or if swept one for each value of the axis.
	choices []*yamltree.Node
	swept   bool
	axis    int
	// members holds the slots of a group, by the last part of their names.
	members []member
	compute func(*frame) (*yamltree.Node, error)
	// reads lists the slots that compute reads.
	reads []int
	// resource is the field that the value must suit, if any.
	resource *field
	// failed says that a mistake in the slot has been reported.
	failed bool
	// literal says that each choice is its own value.
	literal bool

	use  usage
	memo memo[*yamltree.Node]
}

type member struct {
	key  string
	slot int
}

// ownPrefix reaches Trainyard's own names even where a param has taken one.
const ownPrefix = "trainyard"

// declare adds a slot under its full name, and under its short name unless that is taken.
func (p *program) declare(prefix string, s *slot) int {
	id := len(p.slots)
	p.slots = append(p.slots, s)
	p.names[strings.TrimPrefix(prefix+"."+s.name, ".")] = id
	if _, taken := p.names[s.name]; !taken {
		p.names[s.name] = id
	}
	return id
}

// declareAll makes the slots. The user's go first, so that they take the short names.
func (p *program) declareAll(top *place) {
	roots := map[string][]member{}
	for _, key := range top.node.Keys() {
		if at := top.key(key); key == "params" || key == "vars" {
			if at.given() && !at.node.Is(yamltree.Map) {
				at.fail("expected a map of NAME: VALUE, found %s", describe(at.node))
			}
			roots[key] = p.declareMembers(at, key, "")
		}
	}
	for _, key := range []string{"params", "vars"} {
		p.declare(ownPrefix, &slot{name: key, members: append([]member{}, roots[key]...)})
	}
	p.declareResources(top.key("resources"))
	p.declareFacts(top)
}

func (p *program) declareMembers(at *place, root, prefix string) []member {
	members := []member{}
	for _, key := range at.node.Keys() {
		if child := at.key(key); child.given() {
			members = append(members, member{key, p.declareParam(child, root, prefix+key)})
		}
	}
	return members
}

func (p *program) declareParam(at *place, root, name string) int {
	s := &slot{name: name, pos: at.pos()}
	switch n := at.node; {
	case isGroup(n):
		s.members = p.declareMembers(at, root, name+".")
	case slices.ContainsFunc(n.Items, isGroup):
		if slices.ContainsFunc(n.Items, func(item *yamltree.Node) bool { return !isGroup(item) }) {
			at.fail("the list mixes maps with other values; for one value that is a list, write {value: [...]}")
		}
		return p.declarePaired(root, name, p.addAxis(at, name), n.Items)
	default:
		p.define(s, at)
	}
	return p.declareOwn(root, s)
}

// declareOwn declares a param or a var.
func (p *program) declareOwn(root string, s *slot) int {
	if other, taken := p.names[s.name]; taken && (s.members == nil || p.slots[other].members == nil) {
		p.problems.addf(s.pos, "%s is under both params and vars; remove one", s.name)
	}
	id := p.declare(root, s)
	if s.members == nil && root == "params" {
		p.params = append(p.params, id)
	}
	if s.members == nil && (root == "params" || s.swept) {
		p.shown = append(p.shown, id)
	}
	return id
}

// define gives a slot the value, list or range that is written at this place.
func (p *program) define(s *slot, at *place) {
	switch n := at.node; {
	case n.Is(yamltree.List):
		s.swept, s.axis = true, p.addAxis(at, s.name)
		for _, item := range n.Items {
			s.choices = append(s.choices, unwrap(item))
		}
		s.failed = len(n.Items) == 0
	case formOf(n) == rangeForm:
		r, axis := readRange(at), len(p.axes)
		p.axes, p.axisPos = append(p.axes, Axis{Name: s.name, Range: r}), append(p.axisPos, s.pos)
		s.swept, s.axis = true, axis
		s.compute = func(f *frame) (*yamltree.Node, error) { return r.value(f.point[axis]), nil }
	case formOf(n) == requiredForm:
		s.choices = []*yamltree.Node{nil}
		if s.failed = n.Get("required").Value == true; s.failed {
			help := ""
			if n.Get("help") != nil {
				help = " (" + n.Get("help").String() + ")"
			}
			at.fail("a value is required%s; set it in the job file, or add %s=VALUE to the command", help, s.name)
		}
	default:
		s.choices = []*yamltree.Node{unwrap(n)}
	}
}

func unwrap(n *yamltree.Node) *yamltree.Node {
	if formOf(n) == valueForm {
		return n.Get("value")
	}
	return n
}

func (p *program) addAxis(at *place, name string) int {
	axis := Axis{Name: name}
	for _, item := range at.node.Items {
		axis.Values = append(axis.Values, unwrap(item).String())
		item.Walk(func(n *yamltree.Node) {
			if formOf(n) == rangeForm {
				at.holding(n).fail("a range can't stand within a list; give it a name of its own")
			}
		})
	}
	if len(axis.Values) == 0 {
		at.fail("an empty list leaves nothing to sweep; for a value that is an empty list, write {value: []}")
		axis.Values = []string{"null"}
	}
	p.axes, p.axisPos = append(p.axes, axis), append(p.axisPos, at.pos())
	return len(p.axes) - 1
}

// declarePaired declares the names within a list of maps. A name that some map lacks is missing at that point.
func (p *program) declarePaired(root, name string, axis int, choices []*yamltree.Node) int {
	s := &slot{name: name, pos: p.axisPos[axis]}
	if !slices.ContainsFunc(choices, isGroup) {
		s.swept, s.axis = true, axis
		for _, choice := range choices {
			s.choices = append(s.choices, unwrap(choice))
		}
		return p.declareOwn(root, s)
	}
	keys := yamltree.NewMap(s.pos)
	for _, choice := range choices {
		if !choice.Is(yamltree.Null) && !isGroup(choice) && strings.Contains(name, ".") {
			p.problems.addf(choice.Pos, "%s is a map in some items of the list, but not here", name)
		}
		for _, key := range choice.Keys() {
			keys.Set(key, nil)
		}
	}
	if len(keys.Keys())*len(choices) > yamltree.MaxSize {
		p.problems.addf(s.pos, "%s: the maps of the list have too many different keys", name)
		keys = nil
	}
	s.members = []member{}
	for _, key := range keys.Keys() {
		column := make([]*yamltree.Node, len(choices))
		for i, choice := range choices {
			column[i] = choice.Get(key)
		}
		s.members = append(s.members, member{key, p.declarePaired(root, name+"."+key, axis, column)})
	}
	return p.declareOwn(root, s)
}

// declareResources lets a resource be swept like a param.
func (p *program) declareResources(at *place) {
	group := &slot{name: "resources", pos: at.pos()}
	t := reflect.TypeFor[Resources]()
	if at.node.Is(yamltree.Map) {
		at.unknownKeys(t)
	} else if at.given() {
		at.fail("expected a map with keys such as nodes and gpus, found %s", describe(at.node))
	}
	for _, f := range fieldsOf(t) {
		child := at.key(f.key)
		s := &slot{name: "resources." + f.key, pos: child.pos(), resource: &f, failed: !child.node.Is(yamltree.Null) != child.given()}
		p.define(s, child)
		id := p.declare(ownPrefix, s)
		group.members = append(group.members, member{f.key, id})
		if s.swept {
			p.shown = append(p.shown, id)
		}
	}
	p.resources = p.declare(ownPrefix, group)
}

// declareFacts declares the names that Trainyard itself defines.
func (p *program) declareFacts(top *place) {
	for _, key := range []string{"name", "image"} {
		p.declare(ownPrefix, &slot{name: key, pos: top.key(key).pos(), choices: []*yamltree.Node{top.node.Get(key)}})
	}
	secrets := &yamltree.Node{Kind: yamltree.List, Items: top.node.Get("secrets").AsList()}
	p.declare(ownPrefix, &slot{name: "secrets", pos: top.key("secrets").pos(), choices: []*yamltree.Node{secrets}})
	p.declare(ownPrefix, &slot{name: "pass_env", choices: []*yamltree.Node{{Kind: yamltree.Map}}, compute: func(f *frame) (*yamltree.Node, error) {
		values := yamltree.NewMap(yamltree.Pos{})
		for _, name := range sortedKeys(f.t.source.Passed) {
			values.Set(name, yamltree.String(f.t.source.Passed[name], yamltree.Pos{}))
		}
		return values, nil
	}})

	fact := func(name string, use usage, text func(*frame) string) {
		p.declare(ownPrefix, &slot{name: name, use: use, compute: func(f *frame) (*yamltree.Node, error) {
			return yamltree.String(text(f), yamltree.Pos{}), nil
		}})
	}
	fact("id", usage{run: true, id: true}, func(f *frame) string { return string(f.id()) })
	fact("started", usage{run: true}, func(f *frame) string { return f.t.Started.Format("20060102-150405") })
	fact("user", usage{run: true}, func(f *frame) string { return f.t.User })
	fact("cluster", usage{}, func(f *frame) string { return f.t.Cluster })
	fact("backend", usage{}, func(f *frame) string { return string(f.t.Backend) })

	nodes, gpus := p.own("resources.nodes"), p.own("resources.gpus")
	p.declare(ownPrefix, &slot{name: "total_gpus", reads: []int{nodes, gpus}, compute: func(f *frame) (*yamltree.Node, error) {
		product := 1
		for _, id := range []int{nodes, gpus} {
			n, err := f.Value(id)
			if err != nil {
				return nil, err
			}
			product *= n.Value.(int)
		}
		return formula.Number(float64(product)), nil
	}})
	p.declare(ownPrefix, &slot{name: "overrides", reads: p.params, compute: (*frame).overrides})
}

func (p *program) own(name string) int { return p.names[ownPrefix+"."+name] }

// bind finds the longest declared name that path starts with.
func (p *program) bind(path []string) (int, []string, error) {
	for used := len(path); used > 0; used-- {
		id, found := p.names[strings.Join(path[:used], ".")]
		if !found {
			continue
		}
		if used == len(path) || slices.ContainsFunc(p.slots[id].choices, mayBeMap) {
			return id, path[used:], nil
		}
		break
	}
	return 0, nil, unknownName{strings.Join(path, "."), p}
}

func mayBeMap(n *yamltree.Node) bool {
	return n.Is(yamltree.Map) || n != nil && yamltree.HasExpr(n.Text)
}

// unknownName looks for a suggestion only when asked, as optional names are often unknown.
type unknownName struct {
	name string
	in   *program
}

func (e unknownName) Error() string {
	var names []string
	for _, s := range e.in.slots {
		if s.members == nil {
			names = append(names, s.name)
		}
		if strings.HasPrefix(s.name, e.name+"-") {
			root := "params"
			if _, isVar := e.in.names["vars."+s.name]; isVar {
				root = "vars"
			}
			return fmt.Sprintf("unknown name %s; for a name with a dash, write %s[%q]", e.name, root, s.name)
		}
	}
	if near := nearest(e.name, names); near != "" {
		return fmt.Sprintf("unknown name %s; did you mean %s?", e.name, near)
	}
	return fmt.Sprintf("unknown name %s; define it under params or vars", e.name)
}
