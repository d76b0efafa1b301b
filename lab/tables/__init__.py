"""From a user's file to windows in model space, and back."""
