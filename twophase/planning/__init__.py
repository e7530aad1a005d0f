"""Choose, draw and judge a phase-two sample before it is measured."""
