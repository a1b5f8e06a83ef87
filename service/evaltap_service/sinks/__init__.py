"""Send verdicts out of evaltap: to a file, a Kafka topic, a BigQuery table or their traces."""
