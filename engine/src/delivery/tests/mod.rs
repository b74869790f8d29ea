mod contacts;
mod decoders;
mod direct;
mod limits;
mod mediator;
mod neighbours;
mod net;
mod storms;
