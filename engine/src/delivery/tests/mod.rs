mod contacts;
mod decoders;
mod direct;
mod limits;
mod mediator;
mod net;
mod storms;
