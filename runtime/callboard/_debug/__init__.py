"""Looking into a log after the fact: timelines, checks, reruns and the web inspector."""
