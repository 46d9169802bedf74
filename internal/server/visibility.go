package server

func leanVisibility() ([]string, error) { return statements(visibilitySchema) }
