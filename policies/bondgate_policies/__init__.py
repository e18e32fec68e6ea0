"""Policy files, the Rego rules, the OPA server that runs them, and the detectors."""
