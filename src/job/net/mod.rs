//! The targets' clients: keeping new ones away, letting the others finish, and counting those that
//! are cut.

pub mod drain;
pub mod gate;
pub mod traffic;
