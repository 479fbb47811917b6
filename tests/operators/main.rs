//! What each family of operators computes, on small inputs whose answers can be worked out by hand.

mod activations;
mod attention;
mod case;
mod casts;
mod constants;
mod control;
mod detection;
mod elementwise;
mod indexing;
mod losses;
mod movement;
mod normalization;
mod pools;
mod products;
mod quantization;
mod random;
mod recurrent;
mod reductions;
mod resampling;
mod selection;
mod sequences;
mod shapes;
mod signal;
mod strings;
mod windows;
