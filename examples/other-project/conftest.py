pytest_plugins = ["kubeplace.runner.plugin"]
