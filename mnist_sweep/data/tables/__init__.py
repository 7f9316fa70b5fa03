"""What the readers of CSV and Parquet files share."""
