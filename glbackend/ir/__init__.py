"""The intermediate representation: graphs, their builder, a pattern rewriter, a verifier and a printer."""
