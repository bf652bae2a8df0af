//! Examples of embedding workon.
