mod ladder;
mod model;
mod os;
mod select;
