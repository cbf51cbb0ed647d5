"""Finding every shape in a scene, by local proposals and one joint mixture."""
