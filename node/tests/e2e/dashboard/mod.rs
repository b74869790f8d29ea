//! The dashboard, in a headless browser.
