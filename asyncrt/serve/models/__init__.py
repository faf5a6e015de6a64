"""What is served: configs, versions on disk, and their life from loading to unloading."""
