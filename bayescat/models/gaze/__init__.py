"""Models of eye movements, and all else that knows of gaze once it has been read."""
