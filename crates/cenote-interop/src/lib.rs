//! Importers and exporters for Cenote datasets.
