mod model;
mod os;
