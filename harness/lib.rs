//! oversub
