//! An IBM Cloud VPC provider for the Machine API.
