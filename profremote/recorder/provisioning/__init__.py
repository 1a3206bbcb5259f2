"""A host's side of the roles that install and remove. May import `schedule` and below."""
