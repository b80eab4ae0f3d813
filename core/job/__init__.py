"""What every job has: its declaration, settings, crew, summary, report and output folder."""
