"""The platform as a component package, for Pulumi programs in any language."""
