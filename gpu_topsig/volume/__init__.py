"""Activities from several cameras, by the barcodes of the carved figure."""
