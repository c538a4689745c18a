apiVersion: v2
name: app
version: 0.1.0
description: An app whose pod waits for the Secrets of its custom resources.
