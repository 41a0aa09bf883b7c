//! A mock of IBM Cloud.
