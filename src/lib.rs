mod model;
mod os;
mod select;
