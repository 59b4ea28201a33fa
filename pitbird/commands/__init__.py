"""What commands do that is not a flow."""
