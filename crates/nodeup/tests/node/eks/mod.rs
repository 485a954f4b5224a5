//! nodeup in the place of EKS' nodeadm, with mocks of AWS and the real API server.

mod aws;
mod boots;
mod image;
mod instance;
mod joining;
mod karpenter;
mod storage;
mod token;
