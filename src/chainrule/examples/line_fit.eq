title Fitting a line
input x "the feature" = 4, y "the target" = 19.5
param a "slope" = 5, b "intercept" = 0
data x = [0, 1, 2, 3, 4, 5], y = [7.2, 10.9, 13.1, 16.8, 19.5, 22.3]
yhat = a*x + b                   # prediction
loss L = (yhat - y)^2            # squared error
train sgd lr = 0.05, epochs = 200
