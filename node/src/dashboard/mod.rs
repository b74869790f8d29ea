//! The dashboard's files, embedded in the binary.

use nitro_rpc::server::Page;

pub(crate) const PAGES: &[Page] = &[];
