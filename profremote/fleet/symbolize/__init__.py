"""Names the frames of a finished run. May import all of `fleet` but `plays`."""
