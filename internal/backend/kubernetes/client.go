package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/trainyard/trainyard/spec"
)

var (
	pods      = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	events    = schema.GroupVersionResource{Version: "v1", Resource: "events"}
	secrets   = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	services  = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	workloads = map[spec.Workload]schema.GroupVersionResource{
		spec.PyTorchJob: {Group: "kubeflow.org", Version: "v1", Resource: "pytorchjobs"},
		spec.IndexedJob: {Group: "batch", Version: "v1", Resource: "jobs"},
	}
)

// patience bounds each request that is not a stream.
const patience = 45 * time.Second

// client talks to one API server. It is untyped, because the typed clients register every API group at each start
// of the program.
type client struct {
	*dynamic.DynamicClient
	rest rest.Interface
	// server, context and namespace are what the kubeconfig chose. context is empty inside a cluster.
	server, context, namespace string
}

func newClient(settings spec.Kubernetes) (*client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = settings.Kubeconfig, nil
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: settings.Context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("found no Kubernetes context in %s, and the worker is not in a cluster; set kubernetes.kubeconfig and kubernetes.context, or KUBECONFIG",
			strings.Join(rules.GetLoadingPrecedence(), " or "))
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	c := &client{server: config.Host, context: settings.Context}
	if raw, err := loader.RawConfig(); err == nil && c.context == "" {
		c.context = raw.CurrentContext
	}
	if c.namespace, _, err = loader.Namespace(); err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config = dynamic.ConfigFor(config)
	config.UserAgent, config.QPS, config.Burst = "trainyard", 200, 400
	if c.rest, err = rest.UnversionedRESTClientFor(config); err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	c.DynamicClient = dynamic.New(c.rest)
	return c, nil
}

// at addresses a request to a collection, or to what the names pick out of it.
func at(request *rest.Request, resource schema.GroupVersionResource, namespace string, names ...string) *rest.Request {
	prefix := "/apis"
	if resource.Group == "" {
		prefix = "/api"
	}
	return request.AbsPath(prefix, resource.Group, resource.Version).Namespace(namespace).Resource(resource.Resource).Suffix(names...)
}

// send makes a request with a JSON body, and returns the metadata of the object that comes back.
func send(ctx context.Context, request *rest.Request, body any) (metav1.ObjectMeta, error) {
	var reply metav1.PartialObjectMetadata
	data, err := json.Marshal(body)
	if err != nil {
		return reply.ObjectMeta, err
	}
	result := request.Body(data).Timeout(patience).Do(ctx)
	if err := result.Error(); err != nil {
		return reply.ObjectMeta, err
	}
	data, _ = result.Raw()
	err = json.Unmarshal(data, &reply)
	return reply.ObjectMeta, err
}

func (c *client) post(resource schema.GroupVersionResource, namespace string) *rest.Request {
	return at(c.rest.Post(), resource, namespace).SetHeader("Content-Type", "application/json")
}

// patch applies a strategic merge patch to an object of a built-in kind.
func (c *client) patch(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, patch any) error {
	_, err := send(ctx, at(c.rest.Patch(types.StrategicMergePatchType), resource, namespace, name), patch)
	return err
}

// remove deletes an object with all that it owns. It succeeds if the object is gone or, given a uid, is another by now.
func (c *client) remove(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, uid types.UID) error {
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	_, err := send(ctx, at(c.rest.Delete(), resource, namespace, name).SetHeader("Content-Type", "application/json"), options)
	return unlessGone(err)
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// serves reports whether the API server knows a kind, and lets us list it.
func (c *client) serves(ctx context.Context, resource schema.GroupVersionResource, namespace string) error {
	return at(c.rest.Get(), resource, namespace).Param("limit", "1").Timeout(patience).Do(ctx).Error()
}

// log follows the log of a pod's main container, from the start of the kubelet's newest file.
func (c *client) log(ctx context.Context, namespace, pod string) (io.ReadCloser, error) {
	return at(c.rest.Get(), pods, namespace, pod, "log").Param("container", container).Param("follow", "true").Stream(ctx)
}

// answered reports whether the API server itself refused a request, which then had no effect.
func answered(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Code >= 400 && status.ErrStatus.Code < 500
}

var routeKlog sync.Once

// logClientTo sends what client-go logs to our log. Its logger is global, so the first call decides.
func logClientTo(log *zap.Logger) {
	routeKlog.Do(func() {
		klog.SetLogger(funcr.New(func(_, text string) { log.Info("client-go", zap.String("text", text)) }, funcr.Options{}))
	})
}
