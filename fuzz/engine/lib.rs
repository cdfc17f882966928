//! Only its dependency is used.
