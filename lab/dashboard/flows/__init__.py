"""The Flows tab: KKL, KALE and MMD race from one source onto one target."""
