"""The rules of organizations, as pure functions that the authorizer and the `Kernel` share."""
