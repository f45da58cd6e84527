"""Files to uint8 frames: decoding, frame sampling and crops."""
