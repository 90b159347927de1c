"""A case's Deployment and policies in a real Karmada."""
