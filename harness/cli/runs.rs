//! Loading runs for the verbs that read them.
