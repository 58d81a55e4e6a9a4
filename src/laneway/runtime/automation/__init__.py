"""Turns that start by themselves: schedules, watches and webhooks."""
