title A Llama block
param X[B,T,d] "a batch of sequences", g1[d] "gain before attention", g2[d] "gain before the feed-forward layer"
param Wq[d,H*2*r] "query weights", Wk[d,H*2*r] "key weights", Wv[d,H*2*r] "value weights"
param Wo[H*2*r,d] "output weights", Wg[d,f] "gate weights", Wu[d,f] "up weights", Wd[f,d] "down weights"
input Cos[T,2*r] "cosines of each position's angles", Sin[T,2*r] "their sines"
rms(u) = u*rsqrt(mean(u^2, axis = -1) + 1e-6)                # root-mean-square norm
heads(u) = transpose(reshape(u, B, T, H, 2*r), 1, 2)         # one axis for the heads
rope(u) = u*Cos + concat(-u[..., r:], u[..., :r])*Sin        # rotary positions
U = g1*rms(X)                                                # normalised input
Q = rope(heads(U @ Wq))                                      # queries
K = rope(heads(U @ Wk))                                      # keys
V = heads(U @ Wv)                                            # values
S[b,a,i,j] = where(j <= i, (Q @ K.T)[b,a,i,j]/sqrt(2*r), -inf) # scores, with the future masked
O = softmax(S) @ V                                           # attention
R = X + reshape(transpose(O, 1, 2), B, T, H*2*r) @ Wo        # residual stream
N = g2*rms(R)                                                # normalised again
output Y = R + (silu(N @ Wg)*(N @ Wu)) @ Wd                  # gated feed-forward layer
