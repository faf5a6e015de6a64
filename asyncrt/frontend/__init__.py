"""What Python users write: `Runtime`, `@kernel`, `@function` and traced control flow."""
