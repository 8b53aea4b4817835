"""The steps of a build. Each is a function that runs as numbered tasks."""
