"""How a cluster comes to be. Nothing here knows pytest."""
