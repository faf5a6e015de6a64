"""What a program means: requests, frames, control flow and failures. It launches nothing itself."""
