"""Recorded and live requests, compared between two endpoints."""
