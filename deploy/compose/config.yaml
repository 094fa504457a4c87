# The configuration of all three controllers: see docs/configuration.md.
# With no model named, the provider is the one whose key is set.
approvals: {mode: manual}
