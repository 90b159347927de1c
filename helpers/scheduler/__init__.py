"""All that knows kube-scheduler's behaviour or wording."""
