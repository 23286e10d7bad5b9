apiVersion: v2
name: silt
description: Kafka protocol gateways over an object store and Postgres
version: 0.1.0
kubeVersion: ">=1.27.0-0"
