"""One class for each constraint keyword of `Mandate`."""
