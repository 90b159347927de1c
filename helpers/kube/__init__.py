"""Plain Kubernetes, which knows no case: the client, discovery, leases, versions and our label keys."""
