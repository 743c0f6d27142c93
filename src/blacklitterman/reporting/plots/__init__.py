"""Chart definitions, in Plotly's schema."""
